"""The full-screen explorer. Only `app`, `editor` and `widgets` know Textual."""
