#!/bin/sh
# The image's entry point: with-token.sh TOKEN_FILE trackscore ARGUMENT...
# The image listens on every interface, so a server that is given no token gets the one in TOKEN_FILE,
# which is made at the first start.
set -eu
file=$1
shift

make_token() {
    draft=$(mktemp "$file.XXXXXX") || return
    # A link appears whole and replaces nothing, so replicas that start at once get the same token.
    python -c 'import secrets; print(secrets.token_hex(32))' >"$draft" && ln "$draft" "$file" 2>/dev/null
    rm "$draft"
    [ -s "$file" ]
}

if [ "${2-}" = serve ] && [ -z "${TRACKSCORE_TOKEN-}${TRACKSCORE_TOKEN_FILE-}${TRACKSCORE_SERVER_TOKEN_FILE-}" ]; then
    if [ ! -e "$file" ] && ! make_token; then
        echo "cannot make a token in $file: set TRACKSCORE_TOKEN or TRACKSCORE_TOKEN_FILE, or mount a volume there" >&2
        exit 2
    fi
    echo "no variable gives a token, so clients need the one in $file, unless token_file names another" >&2
    export TRACKSCORE_TOKEN_FILE="$file"
fi
exec "$@"
