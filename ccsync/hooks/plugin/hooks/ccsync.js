// Carries out the orders of `ccsync.hooks.window`, one line of JSON each, and decides nothing itself.

async function python($, module) {
  const { transcriptPath } = await $.session.info()
  const claudeDir = transcriptPath.replace(/([\\/][^\\/]+){3}$/, '')
  const installed = JSON.parse(await $.fs.read(`${claudeDir}/ccsync/hooks/installed.json`))
  return [installed.python, '-P', '-m', module, claudeDir]
}

async function obey($, order) {
  let error = ''
  if (order.load) {
    try {
      error = (await $.session.load({ id: order.load })).skip ?? ''
    } catch (thrown) {
      error = String(thrown)
    }
  }
  if (order.log) $.ui.log(order.log)
  if (order.status !== undefined) $.ui.status(order.status || undefined)
  return { session_id: await $.session.id(), error }
}

async function serve($) {
  const argv = await python($, 'ccsync.hooks.window')
  const { token } = await $.process.open({ argv, env: await $.process.hookEnv() })
  try {
    let unread = ''
    for (let piece = await $.process.read({ token }); !piece.exit; piece = await $.process.read({ token })) {
      if (piece.stream !== 'stdout') continue
      const lines = (unread + piece.text).split('\n')
      unread = lines.pop()
      for (const line of lines) {
        await $.process.send({ token, text: JSON.stringify(await obey($, JSON.parse(line))) + '\n' })
      }
    }
  } finally {
    await $.process.close({ token })
  }
}

// Without the child, the hooks in settings.json take over. So a failure only leads to another try.
function keepServing($, pause) {
  const again = () => $.clock.after(pause, () => keepServing($, Math.min(pause * 2, 300_000)))
  serve($).then(again, again)
}

export const register = (on) => {
  on('session.start', async ($, e, next) => {
    await $.command.register({ name: 'ccsync', description: 'Push now, and show how this session stands', immediate: true })
    if (e.isInteractive) keepServing($, 1000)
    return next(e)
  })

  on('command.run', { command: 'ccsync' }, async ($) => {
    const argv = [...(await python($, 'ccsync.hooks.command')), await $.session.id()]
    const { stdout } = await $.process.run(argv, { env: await $.process.hookEnv(), timeoutMs: 120_000 })
    return { text: stdout.trim() || 'No answer. Run `ccsync hooks status` in a terminal.', isTextDisplayOnly: true }
  })
}
