// The official TypeScript clients: `node client.js PLAN`. It prints what it is offered, and each call's result.
// PLAN is JSON: `sdk` ("1" or "2"), `mode`, `calls`, and either `url` and `key`, or `command`.
const plan = JSON.parse(process.argv[2]);
const first = plan.sdk === "1";
const older = "@modelcontextprotocol/sdk/client", newer = "@modelcontextprotocol/client";
const { Client } = await import(first ? `${older}/index.js` : newer);
const { StreamableHTTPClientTransport } = await import(first ? `${older}/streamableHttp.js` : newer);
const { StdioClientTransport } = await import(first ? `${older}/stdio.js` : `${newer}/stdio`);

const client = new Client({ name: "test", version: "1" }, first ? {} : { versionNegotiation: { mode: plan.mode } });
await client.connect(
  plan.url
    ? new StreamableHTTPClientTransport(new URL(plan.url), {
        requestInit: { headers: { Authorization: `Bearer ${plan.key}` } },
      })
    : new StdioClientTransport({ command: plan.command[0], args: plan.command.slice(1) }),
);
const { tools } = await client.listTools();
const results = [], progress = [];
const options = { onprogress: (report) => progress.push(report.progress) };
for (const call of plan.calls) {
  results.push(await (first ? client.callTool(call, undefined, options) : client.callTool(call, options)));
}
console.log(JSON.stringify({ version: client.getNegotiatedProtocolVersion?.(), tools, results, progress }));
await client.close();
