// Simulates single particles in a block, and scores their deposits on voxels.
//
//   shower_worker MATERIAL PHYSICS_LIST RANGE_CUT VOXEL_WIDTH VOXEL_DEPTH COLUMNS SLICES      (lengths in cm)
//
// Each line of standard input is one particle: its name, its kinetic energy in GeV, and two seeds. The answer on
// standard output is a uint32 n, n ascending uint32 voxels ((slice * COLUMNS + x) * COLUMNS + y), and n floats in GeV.
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <iostream>
#include <string>
#include <vector>

#include "G4Box.hh"
#include "G4LogicalVolume.hh"
#include "G4NistManager.hh"
#include "G4PVPlacement.hh"
#include "G4ParticleGun.hh"
#include "G4ParticleTable.hh"
#include "G4PhysListFactory.hh"
#include "G4RunManager.hh"
#include "G4Step.hh"
#include "G4SystemOfUnits.hh"
#include "G4UserSteppingAction.hh"
#include "G4VUserDetectorConstruction.hh"
#include "G4VUserPrimaryGeneratorAction.hh"
#include "Randomize.hh"

struct Grid {
    double voxel_width, voxel_depth;
    int columns, slices;
    double half_width() const { return columns * voxel_width / 2; }
    double half_depth() const { return slices * voxel_depth / 2; }
};

// One volume: voxels as volumes would stop every track at every boundary.
struct Block : G4VUserDetectorConstruction {
    Grid grid;
    G4Material *material;
    Block(Grid grid, G4Material *material) : grid(grid), material(material) {}
    G4VPhysicalVolume *Construct() override {
        auto box = new G4Box("block", grid.half_width(), grid.half_width(), grid.half_depth());
        return new G4PVPlacement(nullptr, {}, new G4LogicalVolume(box, material, "block"), "block", nullptr, false, 0);
    }
};

struct Gun : G4VUserPrimaryGeneratorAction {
    G4ParticleGun gun;
    void GeneratePrimaries(G4Event *event) override { gun.GeneratePrimaryVertex(event); }
};

struct Scorer : G4UserSteppingAction {
    Grid grid;
    std::vector<double> energies;
    std::vector<uint32_t> touched;
    explicit Scorer(Grid grid) : grid(grid), energies(size_t(grid.columns) * grid.columns * grid.slices) {}

    void UserSteppingAction(const G4Step *step) override {
        const double energy = step->GetTotalEnergyDeposit();
        if (energy <= 0) return;
        // A charged particle loses energy along its step, a neutral one where the step ends.
        G4ThreeVector at = step->GetPostStepPoint()->GetPosition();
        if (step->GetPreStepPoint()->GetCharge() != 0) at = (at + step->GetPreStepPoint()->GetPosition()) / 2;
        const int x = std::clamp(int((at.x() + grid.half_width()) / grid.voxel_width), 0, grid.columns - 1);
        const int y = std::clamp(int((at.y() + grid.half_width()) / grid.voxel_width), 0, grid.columns - 1);
        const int slice = std::clamp(int((at.z() + grid.half_depth()) / grid.voxel_depth), 0, grid.slices - 1);
        const uint32_t voxel = (slice * grid.columns + x) * grid.columns + y;
        if (energies[voxel] == 0) touched.push_back(voxel);
        energies[voxel] += energy;
    }

    void send(FILE *out) {
        std::sort(touched.begin(), touched.end());
        std::vector<float> deposits;
        for (uint32_t voxel : touched) {
            deposits.push_back(energies[voxel] / GeV);
            energies[voxel] = 0;
        }
        const uint32_t n = touched.size();
        std::fwrite(&n, sizeof n, 1, out);
        std::fwrite(touched.data(), sizeof(uint32_t), n, out);
        std::fwrite(deposits.data(), sizeof(float), n, out);
        std::fflush(out);
        touched.clear();
    }
};

static int refuse(const char *what, const std::string &name) {
    std::cerr << "Geant4 knows no " << what << " named " << name << std::endl;
    return 1;
}

int main(int argc, char **argv) {
    if (argc != 8) return 2;
    // Geant4 prints to standard output, so the results take it over and the printing goes to standard error.
    FILE *out = fdopen(dup(STDOUT_FILENO), "wb");
    dup2(STDERR_FILENO, STDOUT_FILENO);

    const Grid grid{std::stod(argv[4]) * cm, std::stod(argv[5]) * cm, std::stoi(argv[6]), std::stoi(argv[7])};
    auto manager = new G4RunManager;
    G4Material *material = G4NistManager::Instance()->FindOrBuildMaterial(argv[1]);
    if (!material) return refuse("material", argv[1]);
    G4PhysListFactory lists(0);
    if (!lists.IsReferencePhysList(argv[2])) return refuse("physics list", argv[2]);
    G4VModularPhysicsList *physics = lists.GetReferencePhysList(argv[2]);
    physics->SetDefaultCutValue(std::stod(argv[3]) * cm);
    manager->SetUserInitialization(new Block(grid, material));
    manager->SetUserInitialization(physics);
    auto gun = new Gun;
    auto scorer = new Scorer(grid);
    manager->SetUserAction(gun);
    manager->SetUserAction(scorer);
    manager->Initialize();
    gun->gun.SetParticlePosition({0, 0, -grid.half_depth() + nm});
    gun->gun.SetParticleMomentumDirection({0, 0, 1});

    std::string name;
    double energy;
    long seeds[3] = {};
    while (std::cin >> name >> energy >> seeds[0] >> seeds[1]) {
        G4ParticleDefinition *particle = G4ParticleTable::GetParticleTable()->FindParticle(name);
        if (!particle) return refuse("particle", name);
        gun->gun.SetParticleDefinition(particle);
        gun->gun.SetParticleEnergy(energy * GeV);
        G4Random::setTheSeeds(seeds, 2);
        manager->BeamOn(1);
        scorer->send(out);
    }
    _exit(0); // Taking Geant4 down in order would only cost time.
}
