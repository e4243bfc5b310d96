// The entry point of the page's script. The files in this directory are served as they are, and TypeScript checks their
// JSDoc types in `make lint`.

import { applyStoredTheme, registerControls } from "./controls.js";
import { registerKeyboardShortcuts } from "./keyboard.js";
import { registerNavigation } from "./navigation.js";
import { moveTokenToStorage } from "./token.js";

moveTokenToStorage();
applyStoredTheme();
registerControls();
registerKeyboardShortcuts();
registerNavigation();
