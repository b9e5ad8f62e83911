package webhook_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle"
	"github.com/settle-k8s/settle/webhook"
)

func exampleManager() *settle.Manager {
	mgr, err := settle.NewManager(&rest.Config{Host: "https://127.0.0.1:0"}, settle.Options{Name: "gadgets", Scheme: gadgetScheme()})
	if err != nil {
		log.Fatal(err)
	}
	return mgr
}

func ExampleRegister() {
	mgr, spec := exampleManager(), field.NewPath("spec")
	err := webhook.Register(mgr, webhook.Admission[*Gadget]{
		Default: func(ctx context.Context, req *webhook.Request, g *Gadget) error {
			if g.Spec.Colour != "" {
				return nil
			}
			ns, err := settle.Get[*corev1.Namespace](ctx, mgr.Client(), settle.Key{Name: g.Namespace})
			if err == nil {
				g.Spec.Colour = ns.Labels["colour"]
			}
			return err
		},
		Validate: func(_ context.Context, req *webhook.Request, g *Gadget) error {
			if g.Spec.Size > 1000 {
				req.Warn("a Gadget of size %d is slow to build", g.Spec.Size)
			}
			var invalid []error
			for i, part := range g.Spec.Parts {
				if part.Width > g.Spec.Box.Width {
					invalid = append(invalid, field.Invalid(spec.Child("parts").Index(i).Child("width"), part.Width, "is wider than the box"))
				}
			}
			return errors.Join(invalid...)
		},
		ValidateUpdate: func(_ context.Context, _ *webhook.Request, before, after *Gadget) error {
			if after.Spec.Size < before.Spec.Size {
				return field.Forbidden(spec.Child("size"), "cannot shrink")
			}
			return nil
		},
	})
	fmt.Println(err)
	// Output: <nil>
}

func ExampleRegisterConversion() {
	conversion := webhook.Conversion[*Gadget, *AlphaGadget]{
		ToHub: func(from *AlphaGadget, to *Gadget) (err error) {
			to.Spec.Size, err = strconv.ParseInt(from.Spec.Size, 10, 64)
			return err
		},
		FromHub: func(from *Gadget, to *AlphaGadget) error {
			to.Spec.Size = strconv.FormatInt(from.Spec.Size, 10)
			return nil
		},
	}
	err := webhook.RegisterConversion(exampleManager(), conversion)
	fmt.Println(err)
	// Output: <nil>
}

// A webhook's functions can be tested without a server.
func ExampleRequest_Warnings() {
	validate := func(_ context.Context, req *webhook.Request, g *Gadget) error {
		if g.Spec.Size > 1000 {
			req.Warn("a Gadget of size %d is slow to build", g.Spec.Size)
		}
		return nil
	}
	var req webhook.Request
	err := validate(context.Background(), &req, &Gadget{Spec: GadgetSpec{Size: 2000}})
	fmt.Println(err, req.Warnings())
	// Output: <nil> [a Gadget of size 2000 is slow to build]
}
