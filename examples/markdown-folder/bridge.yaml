accounts:
  me:
    token: ${THREADPAGE_TOKEN}
    feeds:
      notes: {mirror_notes: true}

readers:
  folder:
    token: ${READER_TOKEN}
    event_types: ["bridge.content.*"]
    start: earliest  # a first cursor begins with every note that the mirror has
