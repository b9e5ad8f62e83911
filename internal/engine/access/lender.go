package access

// A Lender is embedded in the root package's Pass and Client. They so lend their
// Client to package ctrlclient, through [Borrow], without exporting anything.
type Lender struct{ client *Client }

// Lend returns a Lender to embed.
func Lend(c *Client) Lender { return Lender{c} }

func (l Lender) lend() *Client { return l.client }

// Borrow returns the Client of the Lender that from embeds, or nil.
func Borrow(from any) *Client {
	if lender, ok := from.(interface{ lend() *Client }); ok {
		return lender.lend()
	}
	return nil
}
