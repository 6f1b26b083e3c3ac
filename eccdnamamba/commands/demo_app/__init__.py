"""The web app that `demo` serves."""
