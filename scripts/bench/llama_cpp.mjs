// llama.cpp's side of models.py, with the jobs of models.lua: node llama_cpp.mjs PREFIX THREADS JOB ARGUMENT...
const [prefix, threadCount, job, modelPath, ...lengths] = process.argv.slice(2);
const threads = Number(threadCount);
const [prompt, output = 0] = lengths.map(Number);

const { getLlama } = await import(`${prefix}/node_modules/node-llama-cpp/dist/index.js`);
const llama = await getLlama({ gpu: false, build: "never", skipDownload: true, logLevel: "error", maxThreads: threads });

const seconds = () => performance.now() / 1000;

function newContext(model, flashAttention) {
  return model.createContext({ contextSize: prompt + output + 64, threads, flashAttention });
}

// Returns the moments at which the tokens after a random prompt were chosen.
async function tokenMoments(sequence) {
  const ids = Array.from({ length: prompt }, () => 300 + Math.floor(Math.random() * 700));
  const tokens = sequence.evaluate(ids, { yieldEogToken: true });
  const moments = [];
  while (moments.length <= output) {
    await tokens.next();
    moments.push(seconds());
  }
  await tokens.return();
  return moments;
}

const jobs = {
  // Which kind of attention is faster depends on the lengths, so both are tried.
  async generate() {
    const model = await llama.loadModel({ modelPath });
    const prompting = [];
    const decoding = [];
    for (const flashAttention of [false, true]) {
      const context = await newContext(model, flashAttention);
      const sequence = context.getSequence();
      for (let run = 0; run < 3; run++) {
        await sequence.clearHistory();
        const start = seconds();
        const moments = await tokenMoments(sequence);
        prompting.push((moments[0] - start) / prompt);
        decoding.push((moments[output] - moments[0]) / output);
      }
      await context.dispose();
    }
    console.log(Math.min(...prompting), Math.min(...decoding));
  },

  async first() {
    const start = seconds();
    const context = await newContext(await llama.loadModel({ modelPath }), false);
    const [moment] = await tokenMoments(context.getSequence());
    console.log(moment - start);
  },

  async idle() {},
};

await jobs[job]();
