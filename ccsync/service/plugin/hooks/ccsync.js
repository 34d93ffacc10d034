// Carries out the orders of ccsync's service, one line of JSON each, and decides nothing itself.

const FIRST_PAUSE = 500

let pause = FIRST_PAUSE // before the next try to reach the service
let isRewound = false // the transcript shows a /rewind only after the next turn
let reasonToStop = ''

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
    await $.command.register({ name: 'ccsync', description: 'Push now, and show how this session stands', immediate: true })
    if (e.isInteractive) keepServing($)
    return next(e)
  })

  on('command.run', { command: 'ccsync' }, async ($) => {
    const text = (await run($, 'command')) || 'No answer. Run `ccsync service status` in a terminal.'
    return { text, isTextDisplayOnly: true }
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
    if (reason) {
      await $.turn.abort({ turnId: e.turnId })
      $.ui.log(reason)
    }
    return next(e)
  })
}
