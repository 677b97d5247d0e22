"""Ready-made models and pictures to try trtdiff on."""
