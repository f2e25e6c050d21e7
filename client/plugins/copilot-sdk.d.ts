// The part of Copilot's extension library that hcc uses. Copilot itself provides the module.
declare module "@github/copilot-sdk/extension" {
  export function joinSession(options: object): Promise<{
    sessionId: string;
    on(event: string, handler: () => void): void;
    send(message: { prompt: string }): Promise<unknown>;
  }>;
}
