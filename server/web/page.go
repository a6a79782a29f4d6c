package web

import (
	"embed"
	"encoding/json"
	"net/http"

	"rlserver/internal/acl"
)

//go:embed index.html assets
var pageFiles embed.FS

// pageHandler serves the page's files, the snapshot that it asks for every second,
// and its look-up of a key. Each request must have its user in its context.
func pageHandler(source func() Source) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServerFS(pageFiles))
	mux.HandleFunc("/status.json", func(w http.ResponseWriter, r *http.Request) {
		user := acl.FromContext(r.Context())
		writeJSON(w, snapshotOf(source().Overview(user.KeyPatterns()), user))
	})
	mux.HandleFunc("/key.json", func(w http.ResponseWriter, r *http.Request) { serveKey(w, r, source()) })
	return mux
}

func writeJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // fails only if the client has gone
}
