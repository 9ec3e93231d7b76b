// Brings into view the entry that the address names.
document.querySelector(".entry.marked")?.scrollIntoView({ block: "center" });
