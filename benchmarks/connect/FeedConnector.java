package peer;

import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.common.config.ConfigDef.Importance;
import org.apache.kafka.common.config.ConfigDef.Type;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.source.ExactlyOnceSupport;
import org.apache.kafka.connect.source.SourceConnector;

/** All feeds of all accounts are one task, so that they share its transactions. */
public final class FeedConnector extends SourceConnector {
  static final String VERSION = "1";
  static final ConfigDef CONFIG =
      new ConfigDef()
          .define("api.url", Type.STRING, Importance.HIGH, "Where ThreadPage is")
          .define("feeds", Type.LIST, Importance.HIGH, "Each as account=name=subscription=token")
          .define("remembered", Type.INT, Importance.LOW, "IDs that each window starts with")
          .define("topic", Type.STRING, Importance.HIGH, "Where events go")
          .define("partitions", Type.INT, Importance.HIGH, "How many the topic has");

  private Map<String, String> settings;

  @Override
  public void start(Map<String, String> settings) {
    this.settings = settings;
  }

  @Override
  public List<Map<String, String>> taskConfigs(int maxTasks) {
    return List.of(settings);
  }

  @Override
  public ExactlyOnceSupport exactlyOnceSupport(Map<String, String> settings) {
    return ExactlyOnceSupport.SUPPORTED;
  }

  @Override
  public Class<? extends Task> taskClass() {
    return FeedTask.class;
  }

  @Override
  public ConfigDef config() {
    return CONFIG;
  }

  @Override
  public String version() {
    return VERSION;
  }

  @Override
  public void stop() {}
}
