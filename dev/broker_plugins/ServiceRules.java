import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.errors.InvalidConfigurationException;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Imitates what managed services refuse. The start of a topic's name picks the service. */
public class ServiceRules implements CreateTopicPolicy {
    private static final Set<String> SERVERLESS = Set.of(
        "cleanup.policy", "compression.type", "max.message.bytes", "retention.bytes", "retention.ms",
        "message.timestamp.difference.max.ms", "message.timestamp.type");
    private static final Set<String> EXPRESS = Set.of(
        "cleanup.policy", "compression.type", "max.message.bytes", "retention.bytes", "retention.ms",
        "delete.retention.ms", "min.compaction.lag.ms", "max.compaction.lag.ms",
        "message.timestamp.after.max.ms", "message.timestamp.before.max.ms",
        "message.timestamp.type");
    private static final Set<String> CONFLUENT = Set.of(
        "cleanup.policy", "max.message.bytes", "retention.bytes", "retention.ms",
        "delete.retention.ms", "min.compaction.lag.ms", "max.compaction.lag.ms",
        "message.timestamp.after.max.ms", "message.timestamp.before.max.ms",
        "message.timestamp.type", "min.insync.replicas", "segment.bytes", "segment.ms");

    @Override
    public void validate(RequestMetadata request) {
        String topic = request.topic();
        Map<String, String> settings = request.configs();
        if (topic.startsWith("confluent-cloud-")) {
            atLeast(settings, "segment.bytes", 52_428_800);
            only(settings, CONFLUENT);
        } else if (topic.startsWith("msk-express-")) {
            atLeast(settings, "max.compaction.lag.ms", 604_800_000);
            only(settings, EXPRESS);
        } else if (topic.startsWith("msk-serverless-")) {
            only(settings, SERVERLESS);
        } else if (topic.startsWith("no-compaction-")) {
            if ("compact".equals(settings.get("cleanup.policy"))) {
                throw new PolicyViolationException("This cluster compacts no topic.");
            }
        }
    }

    private static void atLeast(Map<String, String> settings, String key, long least) {
        if (settings.containsKey(key) && Long.parseLong(settings.get(key)) < least) {
            throw new PolicyViolationException(key + " must be at least " + least);
        }
    }

    private static void only(Map<String, String> settings, Set<String> editable) {
        if (!editable.containsAll(settings.keySet())) {
            throw new InvalidConfigurationException("A setting cannot be edited.");
        }
    }

    @Override
    public void configure(Map<String, ?> configs) {}

    @Override
    public void close() {}
}
