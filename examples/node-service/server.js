// Routes a support message to a team. Only the header that it passes on is there for evalkit.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import OpenAI from "openai";

const PROMPT =
  "Route the customer's message to a team. Answer with one word: billing, shipping or account.";

const openai = new OpenAI(); // reads OPENAI_BASE_URL and OPENAI_API_KEY

async function route(text, headers) {
  const stream = await openai.chat.completions.create(
    {
      model: process.env.CHAT_MODEL ?? "gpt-4o-mini",
      temperature: 0,
      stream: true,
      messages: [
        { role: "system", content: PROMPT },
        { role: "user", content: text },
      ],
    },
    { headers },
  );
  let reply = "";
  for await (const chunk of stream) reply += chunk.choices[0]?.delta.content ?? "";
  return reply.toLowerCase().match(/billing|shipping|account/)?.[0] ?? "unknown";
}

const server = createServer(async (request, response) => {
  const reply = (status, body) =>
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  try {
    const { input } = await json(request);
    // Optional: with this header on every model call, evalkit may run cases side by side.
    const headers = { "x-evalkit-case": request.headers["x-evalkit-case"] };
    reply(200, { route: await route(input, headers) });
  } catch (error) {
    reply(500, { error: { message: error.message } });
  }
});

server.listen(Number(process.env.PORT ?? 8300), "127.0.0.1", () =>
  console.log(`Listening on http://127.0.0.1:${server.address().port}/`),
);
