"""The dock widgets. They show the workspace, and pass on what the user asks of it."""
