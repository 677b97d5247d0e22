"""Streamlit pages and their parts. A page is a function of its URL and of stored data."""
