# systemd sets both variables.
data_dir: ${STATE_DIRECTORY}
admin_token_file: ${CREDENTIALS_DIRECTORY}/admin-token

accounts:
  me:
    token_file: ${CREDENTIALS_DIRECTORY}/token
