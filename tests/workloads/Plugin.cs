// Shop.cs loads and unloads two builds of this, which differ only in the name of the method.
namespace Acme;

public static class Plugin {
    public static void RunRed() {
        Shop.Burn();
        Shop.Sink++;
    }
}
