// Carries out the orders of ccsync's service, one line of JSON each, and passes on what `/ccsync` is given.

const FIRST_PAUSE = 500
const LONGEST_RUN = 600_000
const NO_ANSWER = 'No answer. Run `ccsync service status` in a terminal.'
const [FINISH, INTERRUPT] = ['Finish it here first', 'Interrupt it, and go on there']

let pause = FIRST_PAUSE // before the next try to reach the service
let isRewound = false // the transcript shows a /rewind only after the next turn
let reasonToStop = ''
let turnId = '' // of the turn that is running

async function ccsync($, what) {
  const { transcriptPath } = await $.session.info()
  const claudeDir = transcriptPath.replace(/([\\/][^\\/]+){3}$/, '')
  const installed = JSON.parse(await $.fs.read(`${claudeDir}/ccsync/service/installed.json`))
  return [...installed.command, 'run-plugin', what, claudeDir]
}

async function run($, what) {
  try {
    const argv = [...(await ccsync($, what)), await $.session.id()]
    return (await $.process.run(argv, { env: await $.process.hookEnv() })).stdout.trim()
  } catch {
    return '' // ccsync has been removed
  }
}

async function runHandoff($, typed, stage) {
  const argv = [...(await ccsync($, 'handoff')), await $.session.id(), typed, stage]
  return JSON.parse((await $.process.run(argv, { env: await $.process.hookEnv(), timeoutMs: LONGEST_RUN })).stdout)
}

// `/ccsync handoff` and `/ccsync back`. A turn is interrupted only once the session is known to be able to start there.
async function handOff($, typed) {
  let stage = 'run'
  if (turnId && typed.startsWith('handoff')) {
    const check = await runHandoff($, typed, 'check')
    if (!check.ok) return check.lines
    const choice = turnId ? await $.ui.ask('A turn is running. What now?', [FINISH, INTERRUPT]).catch(() => '') : FINISH
    if (choice !== FINISH && choice !== INTERRUPT) return ['Not handed off.']
    if (choice === INTERRUPT && turnId) {
      await $.turn.abort({ turnId })
      stage = 'interrupted'
    }
    if (turnId && choice === FINISH) $.ui.log('It is handed off when this turn ends.')
    while (turnId) await new Promise((resolve) => $.clock.after(200, resolve))
  }
  return (await runHandoff($, typed, stage)).lines
}

async function obey($, order) {
  let error = ''
  if (order.load && isRewound) {
    error = 'it was rewound'
  } else if (order.load) {
    try {
      error = (await $.session.load({ id: order.load })).skip ?? ''
    } catch (thrown) {
      error = String(thrown)
    }
  }
  if (order.log) $.ui.log(order.log)
  if (order.status !== undefined) $.ui.status(order.status || undefined)
  return { session_id: await $.session.id(), is_rewound: isRewound, error }
}

async function serve($) {
  const argv = await ccsync($, 'window')
  const { token } = await $.process.open({ argv, env: await $.process.hookEnv() })
  try {
    let unread = ''
    for (let piece = await $.process.read({ token }); !piece.exit; piece = await $.process.read({ token })) {
      if (piece.stream !== 'stdout') continue
      const lines = (unread + piece.text).split('\n')
      unread = lines.pop()
      for (const line of lines) {
        pause = FIRST_PAUSE
        await $.process.send({ token, text: JSON.stringify(await obey($, JSON.parse(line))) + '\n' })
      }
    }
  } finally {
    await $.process.close({ token })
  }
}

// Without the child, the hooks in settings.json take over. So a failure only leads to another try.
function keepServing($) {
  const again = () => {
    $.clock.after(pause, () => keepServing($))
    pause = Math.min(pause * 2, 300_000)
  }
  serve($).then(again, again)
}

export const register = (on) => {
  on('session.start', async ($, e, next) => {
    const description = 'Push now, and show how this session stands. Or: handoff HOST [PROMPT], back [now]'
    await $.command.register({ name: 'ccsync', description, immediate: true })
    if (e.isInteractive) keepServing($)
    return next(e)
  })

  on('command.run', { command: 'ccsync' }, async ($, e) => {
    const typed = (e.args ?? '').trim()
    if (!typed) return { text: (await run($, 'command')) || NO_ANSWER, isTextDisplayOnly: true }
    // The window counts as busy until this hook returns, and a handoff waits for it to be idle.
    $.clock.after(0, async () => {
      for (const line of await handOff($, typed).catch(() => [NO_ANSWER])) $.ui.log(line)
    })
    return { text: 'One moment.', isTextDisplayOnly: true }
  })

  on('session.load', ($, e, next) => {
    isRewound = e.messages !== undefined
    return next(e)
  })

  // These two reach the model without passing the UserPromptSubmit hook.
  on('command.run', { command: 'compact' }, async ($, e, next) => {
    const text = await run($, 'guard')
    return text ? { text, isTextDisplayOnly: true } : next(e)
  })

  // A `!` command. The client waits for this hook, and not for the next.
  on('session.append', { door: 'command' }, async ($, e, next) => {
    if (e.message.content[0]?.text?.startsWith('<bash-input>')) reasonToStop = await run($, 'guard')
    return next(e)
  })

  on('turn.start', async ($, e, next) => {
    if (e.agentId !== undefined) return next(e)
    const reason = e.text.startsWith('<bash-') && reasonToStop
    isRewound = false
    turnId = e.turnId
    if (reason) {
      await $.turn.abort({ turnId })
      $.ui.log(reason)
    }
    return next(e)
  })

  on('turn.complete', ($, e, next) => {
    if (e.agentId === undefined) turnId = ''
    return next(e)
  })
}
