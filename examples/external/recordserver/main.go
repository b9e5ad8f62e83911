// Command recordserver runs the record service on loopback, for trying the example by hand.
package main

import (
	"flag"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/settle-k8s/settle/examples/external/records"
)

func main() {
	port := flag.Int("port", 8053, "the `port` to listen on")
	flag.Parse()
	server := &http.Server{Addr: fmt.Sprintf("127.0.0.1:%d", *port), Handler: records.NewServer(), ReadHeaderTimeout: 10 * time.Second}
	log.Printf("starting at http://%s", server.Addr)
	log.Fatal(server.ListenAndServe())
}
