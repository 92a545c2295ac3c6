accounts:
  me:
    token: ${THREADPAGE_TOKEN}
    feeds:
      notes: {mirror_notes: true}

endpoints:
  search:
    url: http://127.0.0.1:3000/hooks
    secret: ${WEBHOOK_SECRET}
    event_types: ["bridge.content.*"]
    start: earliest  # begin with every note that the mirror has
