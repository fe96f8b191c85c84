package approval

import (
	"errors"
	"fmt"
	"time"

	"sermo/events"
)

// ErrRefused wraps every reason for which a host does not accept an approval.
var ErrRefused = errors.New("cannot accept the approval")

// Accept checks that a is for the log with this origin, has not expired, and
// signs statement with a key in the file of approvers. It fills in whose that is.
func Accept(a *events.Approval, statement []byte, origin, approvers string) error {
	keys, err := ReadKeys(approvers)
	if err != nil {
		return err
	}
	switch a.Key, a.Approver, err = keys.Check(statement, a.Signature); {
	case err != nil:
		return fmt.Errorf("%w: %w", ErrRefused, err)
	case a.Origin != origin:
		return fmt.Errorf("%w: it is for another host's log", ErrRefused)
	case !time.Now().Before(a.Expires):
		return fmt.Errorf("%w: it has expired", ErrRefused)
	}
	return nil
}
