// The project that a part of the page belongs to.

import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { Client } from "../api/client";

export const ClientContext = createContext(new Client(""));

export const useClient = (): Client => useContext(ClientContext);
