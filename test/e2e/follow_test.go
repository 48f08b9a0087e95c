package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/server/api/sdk"
	"github.com/muster/muster/test/testenv"
)

// Each rank counts until the file for its attempt has gone, and keeps a copy of what
// it printed. In the first attempt rank 1 then fails, and rank 0 waits to be stopped.
const countingRank = `
n=0
while [ -e hold$MUSTER_ATTEMPT ]; do
	n=$((n + 1))
	echo $MUSTER_ATTEMPT:$n
	echo $MUSTER_ATTEMPT:$n >>printed$MUSTER_INDEX
	sleep 0.05
done
if [ $MUSTER_ATTEMPT = 2 ]; then exit; fi
if [ $MUSTER_INDEX = 0 ]; then touch idle; exec sleep 600; fi
until [ -e idle ]; do sleep 0.05; done
exit 1`

func TestLogsFollowAGangThroughAFailoverAndARestart(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	c.addTwoNodes(t)
	u := c.admin(t)
	u.write("rank.sh", countingRank)
	u.write("hold1", "")
	u.write("hold2", "")
	job := u.submit("--nodes", "2", "--retries", "1", "--", "sh", "rank.sh")

	output, err := os.Create(u.path("followed"))
	check(t, err)
	defer output.Close()
	follow := exec.CommandContext(t.Context(), binary(t), "logs", "--follow", job)
	follow.Env, follow.Stdout = append(os.Environ(), sdk.ConfigVariable+"="+u.config), output
	check(t, follow.Start())
	followed := func(rank int) (lines []string) {
		words := u.words("followed")
		for i := 1; i < len(words); i += 2 {
			if words[i-1] == fmt.Sprintf("[main.%d]", rank) {
				lines = append(lines, words[i])
			}
		}
		return lines
	}
	awaitBoth := func(line string) {
		testenv.Eventually(t, "both ranks' "+line+" is shown", func() bool {
			return slices.Contains(followed(0), line) && slices.Contains(followed(1), line)
		})
	}

	awaitBoth("1:1")
	leader, err := c.Leader(bounded(t))
	check(t, err)
	leader.Kill()
	awaitBoth(fmt.Sprint("1:", len(u.words("printed0"))+5))
	u.remove("hold1")
	awaitBoth("2:1")
	u.remove("hold2")
	expectText(t, "the end", u.expect(0, "wait", job).stderr, "succeeded", "1 restart")
	check(t, follow.Wait())
	for rank := range 2 {
		if got, want := followed(rank), u.words(fmt.Sprint("printed", rank)); !slices.Equal(got, want) {
			t.Errorf("rank %d printed\n%s\nand logs showed\n%s", rank, strings.Join(want, " "), strings.Join(got, " "))
		}
	}
}
