// Another generation keeps the page of the tree. Another search begins at its first.
const { q, skip } = document.getElementById("filters").elements;
if (skip) q.addEventListener("input", () => (skip.disabled = q.value !== q.defaultValue));
