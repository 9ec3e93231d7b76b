"""The commands that change or explain what is published: publish, retire, rollback, revoke, diff and explain."""
