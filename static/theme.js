// Runs before the first paint, so that a chosen theme never flashes.
if (localStorage.cc2Theme) document.documentElement.dataset.theme = localStorage.cc2Theme;
