"""Sign-in, and the routes that need it: a member's notifications and an operator's actions."""
