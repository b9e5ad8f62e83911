package wire

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"k8s.io/apimachinery/pkg/types"
)

func (m *Meta) scanJSON(object []byte) error {
	metadata, err := findJSONMember(object, "metadata")
	if err != nil {
		return err
	}
	return eachJSONMember(metadata, func(member jsonMember) (err error) {
		switch string(member.name) {
		case "name":
			m.Name, err = jsonString(member.value)
		case "namespace":
			m.Namespace, err = jsonString(member.value)
		case "uid":
			m.UID, err = jsonUID(member.value)
		case "resourceVersion":
			m.ResourceVersion, err = jsonString(member.value)
		case "generation":
			m.Generation, err = jsonInteger(member.value)
		case "deletionTimestamp":
			m.Terminating = !isJSONNull(member.value)
		case "labels":
			err = eachJSONMember(member.value, m.addJSONLabel)
		case "ownerReferences":
			err = eachJSONElement(member.value, m.addJSONOwner)
		}
		if err != nil {
			return fmt.Errorf("metadata.%s: %w", member.name, err)
		}
		return nil
	})
}

func (m *Meta) addJSONLabel(label jsonMember) error {
	value, err := jsonString(label.value)
	m.Labels = append(m.Labels, Label{string(label.name), value})
	return err
}

func (m *Meta) addJSONOwner(reference []byte) error {
	value, err := findJSONMember(reference, "uid")
	if err != nil {
		return err
	}
	uid, err := jsonUID(value)
	m.Owners = append(m.Owners, uid)
	return err
}

func jsonUID(value []byte) (types.UID, error) {
	uid, err := jsonString(value)
	return types.UID(uid), err
}

func jsonInteger(value []byte) (int64, error) {
	if isJSONNull(value) {
		return 0, nil
	}
	n, err := strconv.ParseInt(string(value), 10, 64)
	if err != nil {
		return 0, errors.New("not an integer")
	}
	return n, nil
}

func metadataOnlyJSON(object []byte) ([]byte, error) {
	metadata, err := findJSONMember(object, "metadata")
	if err != nil {
		return nil, err
	}
	var members [][]byte
	err = eachJSONMember(metadata, func(member jsonMember) error {
		if string(member.name) != "annotations" {
			members = append(members, member.whole)
			return nil
		}
		var kept [][]byte
		err := eachJSONMember(member.value, func(annotation jsonMember) error {
			if string(annotation.name) != lastApplied {
				kept = append(kept, annotation.whole)
			}
			return nil
		})
		if len(kept) > 0 {
			members = append(members, fmt.Appendf(nil, `"annotations":{%s}`, bytes.Join(kept, []byte(","))))
		}
		return err
	})
	const partial = `{"kind":"PartialObjectMetadata","apiVersion":"meta.k8s.io/v1","metadata":{%s}}`
	return fmt.Appendf(nil, partial, bytes.Join(members, []byte(","))), err
}
