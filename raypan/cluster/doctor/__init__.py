"""`raypan doctor`. A check starts nothing, and contacts only what the user has named."""
