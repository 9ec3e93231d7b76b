"""What an app adds to a call: tools, hooks and policy providers. Plugins register them, and the call uses them."""
