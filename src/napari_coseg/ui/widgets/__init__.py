"""The dock widgets. They hold no state: each draws the session, and changes it."""
