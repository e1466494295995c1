"""What a text holds besides its author's style: processing artefacts, and copied passages."""
