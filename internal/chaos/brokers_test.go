package chaos

import (
	"fmt"
	"strings"

	"github.com/weir/weir/internal/rig"
)

// startBrokers starts three nodes, each a broker and a controller, that keep three
// replicas of everything.
func (r *run) startBrokers() {
	var addresses, controllers, voters []string
	ports := rig.FreePorts(r.t, 6)
	for id := range 3 {
		controllers, addresses = append(controllers, "127.0.0.1:"+ports[id]), append(addresses, "127.0.0.1:"+ports[3+id])
		voters = append(voters, fmt.Sprint(id, "@", controllers[id]))
	}
	r.brokers = rig.StartBrokers(r.t, addresses, func(id int) string {
		return fmt.Sprintf(`
controller.quorum.voters=%s
listeners=PLAINTEXT://%s,CONTROLLER://%s
advertised.listeners=PLAINTEXT://%[2]s
default.replication.factor=3
min.insync.replicas=2
offsets.topic.replication.factor=3
transaction.state.log.replication.factor=3
transaction.state.log.min.isr=2
broker.session.timeout.ms=4000
broker.heartbeat.interval.ms=500
`, strings.Join(voters, ","), addresses[id], controllers[id])
	})
}
