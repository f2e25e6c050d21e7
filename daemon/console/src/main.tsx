// Starts the page.

import "@xterm/xterm/css/xterm.css";
import "./styles/base.css";
import "./styles/layout.css";
import "./styles/work.css";
import { render } from "preact";
import { App } from "./shell/App";
import { announceNeeds } from "./shell/notifications";
import { stayConnected } from "./state/connection";

render(<App />, document.getElementById("app") as HTMLElement);
announceNeeds();
stayConnected();
