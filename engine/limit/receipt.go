package limit

import "time"

// ReceiptLife is how long a charge can be taken back by its Receipt.
const ReceiptLife = 30 * time.Second

// A Receipt is what it takes to undo one charge.
type Receipt struct {
	// Token is the call's ID, or one that was made up for it. It is empty if the
	// call changed nothing, as when it was refused or sent again.
	Token string
	// LeaseEnd and LeaseCost are the lease that the call's lease replaced, if any.
	LeaseEnd, LeaseCost int64
}
