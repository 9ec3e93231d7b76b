"""Works out what each scope sees, without running any plugin. Start with `resolver`."""
