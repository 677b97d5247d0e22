"""Who may see what: the owner's access, and share links."""
