"""The command line. It talks to the Runtime and decides nothing."""
