// Package api holds the record of settle's public API, and the tests that hold the code to it.
// After adding to the Go API, update its record:
//
//	go test ./internal/api -update
package api
