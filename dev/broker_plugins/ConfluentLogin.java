import java.util.Map;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerExtensionsValidatorCallback;
import org.apache.kafka.common.security.oauthbearer.internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler;

/** Imitates Confluent Cloud, which takes a token only with the cluster and the identity pool. */
public class ConfluentLogin extends OAuthBearerUnsecuredValidatorCallbackHandler {
    private static final Map<String, String> NEEDED =
        Map.of("logicalCluster", "lkc-test", "identityPoolId", "pool-test");

    @Override
    public void handle(Callback[] callbacks) throws UnsupportedCallbackException {
        if (callbacks[0] instanceof OAuthBearerExtensionsValidatorCallback extensions) {
            NEEDED.forEach((name, value) -> {
                if (!value.equals(extensions.inputExtensions().map().get(name))) {
                    extensions.error(name, "is missing or wrong");
                }
            });
        } else {
            super.handle(callbacks);
        }
    }
}
