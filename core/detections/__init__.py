"""Detector outputs: recognise their layout, decode them to boxes, and judge one side against another."""
