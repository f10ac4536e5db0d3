package plan

import (
	"google.golang.org/protobuf/encoding/protowire"
)

// The numbers of the fields that the migration moves.
const (
	oldExprs, oldFixedInputs, oldVariants protowire.Number = 5, 10, 15
	oldLaunches                           protowire.Number = 6
	oldStartsBranch, oldJoinsBranches     protowire.Number = 12, 13

	manifestEntries, entryName, variantSteps protowire.Number = 21, 1, 7
	stepLaunch, stepParallel                 protowire.Number = 1, 2
	parallelBranches, chainLaunches          protowire.Number = 1, 1
)

// migrate rewrites an encoded manifest of format 1 as format 2, but for its version. It works on the
// bytes, so that the limits and checks that follow need to know only one format.
//
// Format 1 had one function, whose fields lay in the manifest under the numbers that they keep in
// an Entry, and a flat list of launches with marks where branches start and join.
func migrate(old []byte) ([]byte, error) {
	var manifest []byte
	entry := appendField(nil, entryName, []byte("main"))
	err := eachField(old, func(f field) error {
		switch {
		case f.number == oldVariants:
			variant, err := migrateVariant(f.contents)
			entry = appendField(entry, f.number, variant)
			return err
		case oldExprs <= f.number && f.number <= oldFixedInputs:
			entry = append(entry, f.encoded...)
		default:
			manifest = append(manifest, f.encoded...)
		}
		return nil
	})
	return appendField(manifest, manifestEntries, entry), err
}

func migrateVariant(old []byte) (variant []byte, err error) {
	var branches [][]byte // of the group that is open
	join := func() {
		var group []byte
		for _, chain := range branches {
			group = appendField(group, parallelBranches, chain)
		}
		if branches = nil; group != nil {
			variant = appendField(variant, variantSteps, appendField(nil, stepParallel, group))
		}
	}
	err = eachField(old, func(f field) error {
		if f.number != oldLaunches {
			variant = append(variant, f.encoded...)
			return nil
		}
		launch, starts, joins, err := migrateLaunch(f.contents)
		if joins {
			join()
		}
		if starts {
			branches = append(branches, nil)
		}
		if last := len(branches) - 1; last >= 0 {
			branches[last] = appendField(branches[last], chainLaunches, launch)
		} else {
			variant = appendField(variant, variantSteps, appendField(nil, stepLaunch, launch))
		}
		return err
	})
	join()
	return variant, err
}

func migrateLaunch(old []byte) (launch []byte, starts, joins bool, err error) {
	err = eachField(old, func(f field) error {
		switch f.number {
		case oldStartsBranch:
			starts = f.integer != 0
		case oldJoinsBranches:
			joins = f.integer != 0
		default:
			launch = append(launch, f.encoded...)
		}
		return nil
	})
	return launch, starts, joins, err
}
