apiVersion: v2
type: application
name: [[ quote .Name ]]
description: [[ quote .Description ]]
version: [[ quote .Version ]]
appVersion: [[ quote .Version ]]
