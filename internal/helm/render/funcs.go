package render

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"
)

// Draws are what a render's random functions and its clock returned, by function and in order.
// They may be secret. Given to another render, they make it comparable with the first.
type Draws map[string][]json.RawMessage

func isDrawn(function string) bool {
	return strings.HasPrefix(function, "rand") || strings.HasPrefix(function, "gen") ||
		slices.Contains([]string{"uuidv4", "shuffle", "now", "ago", "bcrypt", "htpasswd", "encryptAES"}, function)
}

// funcs returns what replaces functions of Helm's in one render, which notes its draws in drawn.
func funcs(g *guard, in Input, drawn Draws) template.FuncMap {
	stock := sprig.TxtFuncMap()
	maps.Copy(stock, template.FuncMap{
		"print": fmt.Sprint, "printf": fmt.Sprintf, "println": fmt.Sprintln,
		"html": template.HTMLEscaper, "js": template.JSEscaper, "urlquery": template.URLQueryEscaper,
	})
	replaced := g.funcs()
	for name, function := range stock {
		cost, costly := estimate(name)
		if !costly && !isDrawn(name) {
			continue
		}
		replaced[name] = wrap(reflect.ValueOf(function), func(args []reflect.Value, result reflect.Value, call func() error) error {
			if costly {
				if err := g.afford(cost(args)); err != nil {
					return err
				}
			}
			if !isDrawn(name) {
				return call()
			}
			if n := len(drawn[name]); n >= len(in.Replay[name]) || json.Unmarshal(in.Replay[name][n], result.Interface()) != nil {
				if err := call(); err != nil {
					return err
				}
			}
			text, err := json.Marshal(result.Interface())
			drawn[name] = append(drawn[name], text)
			return err
		})
	}
	replaced["lookup"] = func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		if g.inForeignText() {
			return nil, errors.New("a template in a value may not call lookup; only the chart's own may")
		}
		found, err := in.Lookup(Query{APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name})
		if err != nil {
			return nil, g.stop(&LookupError{err})
		}
		return found, nil
	}
	return replaced
}

// A LookupError is a failure of Input.Lookup, and no fault of the chart or its values.
type LookupError struct{ error }

func (e *LookupError) Unwrap() error { return e.error }

// wrap returns a template function with the parameters of function, which runs around. That
// gets a pointer to the result, and a way to have function fill it.
func wrap(function reflect.Value, around func(args []reflect.Value, result reflect.Value, call func() error) error) any {
	t := function.Type()
	wrapped := reflect.FuncOf(slices.Collect(t.Ins()), []reflect.Type{t.Out(0), reflect.TypeFor[error]()}, t.IsVariadic())
	return reflect.MakeFunc(wrapped, func(args []reflect.Value) []reflect.Value {
		result := reflect.New(t.Out(0))
		err := around(args, result, func() (err error) {
			call := function.Call
			if t.IsVariadic() {
				call = function.CallSlice
			}
			out := call(args)
			if result.Elem().Set(out[0]); len(out) > 1 {
				err, _ = out[1].Interface().(error)
			}
			return err
		})
		return []reflect.Value{result.Elem(), reflect.ValueOf(&err).Elem()}
	}).Interface()
}
