#!/usr/bin/env bash
# Runs github-sync and the bridge against a GitHub emulator that is not ours: `emulate`, from Vercel Labs.
source .ci/lib.sh

# The package's higher versions are an unrelated library.
version=0.12.2
package=$tools/emulate/node_modules/emulate
from_conda node nodejs=26
if ! grep -qs "\"version\": \"$version\"" "$package/package.json"; then
    npm install --silent --ignore-scripts --prefix "$tools/emulate" "emulate@$version"
fi

cat >"$scratch/seed.yaml" <<'SEED'
tokens:
  person_token: { login: octocat, scopes: [repo, user, "admin:repo_hook"] }
  sync_token: { login: sync-bot, scopes: [repo, user] }
github:
  users: [{ login: octocat }, { login: sync-bot }]
  repos: [{ owner: octocat, name: hello, auto_init: true }]
SEED
port=$(free_port)
export EMULATOR_URL=http://127.0.0.1:$port
start emulator node "$package/dist/index.js" start --service github --host 127.0.0.1 --port "$port" \
    --base-url "$EMULATOR_URL" --seed "$scratch/seed.yaml"
wait_until bash -c "exec 3<>/dev/tcp/127.0.0.1/$port"

e2e --ignored emulator::
