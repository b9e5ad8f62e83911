// Package config embeds the example's manifests, for programs and tests that install it.
package config

import "embed"

// CRDs holds the Database's CustomResourceDefinition.
//
//go:embed base/crds
var CRDs embed.FS

// Sample is the YAML of the Database my-prod-db.
//
//go:embed samples/my-prod-db.yaml
var Sample string
