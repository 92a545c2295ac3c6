accounts:
  me:
    token: ${THREADPAGE_TOKEN}
    feeds:
      notes: {mirror_notes: true}

endpoints:
  chat:
    url: ${CHAT_URL}
    signed: false  # a chat's webhook checks no signature: its URL is the secret
    event_types: [bridge.content.updated]
    filter: data.reason == 'created' && data.thread.id == 'inbox'
    body: {text: "New note: {data.note.markdown}"}
