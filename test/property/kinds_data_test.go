package property

// sealing makes a Secret or ConfigMap immutable, now and then.
func sealing() knob {
	return oneOf("", ``, ``, ``, ``, `immutable: false`, `immutable: true`).immutable()
}

func secret() kind {
	return kind{
		resource: resourceOf("v1", "Secret", "secrets"),
		knobs: []knob{
			oneOf("", ``, `data: {password: c3dvcmRmaXNo}`, `data: {password: aHVudGVyMg==}`, `stringData: {password: swordfish}`, `stringData: {password: letmein}`),
			maybe("", `data: {username: YWxpY2U=}`, `stringData: {username: robert, comment: ""}`),
			maybe("", `type: Opaque`, `type: example.com/login`).immutable(),
			sealing(),
		},
		extras: []knob{oneOf("", `data: {ca.crt: Y2VydA==}`, `stringData: {token: abcdef}`, `stringData: {password: stolen}`)},
	}
}

func configMap() kind {
	return kind{
		resource: resourceOf("v1", "ConfigMap", "configmaps"),
		knobs: []knob{
			oneOf("", ``, `data: {level: info}`, `data: {level: debug, app.yaml: "a: 1\n"}`, `data: {level: ""}`),
			maybe("", `data: {logo: text}`, `binaryData: {logo: AAEC}`),
			sealing(),
		},
		extras: []knob{oneOf("", `data: {ca.crt: cert}`, `binaryData: {level: AAEC}`)},
	}
}

func claim() kind {
	return kind{
		resource: resourceOf("v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
		knobs: []knob{
			oneOf("spec.resources.requests", `storage: 1Gi`, `storage: 1024Mi`, `storage: 2Gi`, `storage: 5Gi`),
			oneOf("spec", `accessModes: [ReadWriteOnce]`, `accessModes: [ReadWriteMany]`).immutable(),
			oneOf("spec", ``, `storageClassName: fast`, `storageClassName: fast`, `storageClassName: slow`).immutable(),
			maybe("spec", `volumeMode: Filesystem`, `volumeMode: Block`).immutable(),
		},
		extras:        []knob{oneOf("spec", `volumeName: disk-1`, `storageClassName: slow`)},
		irreplaceable: true,
		status:        `{"phase": "Bound", "capacity": {"storage": "1Gi"}}`, // only a bound claim can grow
	}
}
