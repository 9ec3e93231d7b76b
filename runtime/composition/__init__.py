"""What each agent is made of: plugins, scopes and views, resolved purely and mounted per worker."""
