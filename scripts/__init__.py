"""What contributors run to write the generated parts of the repository again."""
